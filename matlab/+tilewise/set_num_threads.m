function set_num_threads(varargin)
%SET_NUM_THREADS Limit the threads of later calls on the CPU.
%   tilewise.set_num_threads(N)
%
%   The default is every core that the process may use. Results do not depend on N.
%
%   Example:
%     before = tilewise.info();
%     tilewise.set_num_threads(1);
%     after = tilewise.info();
%     tilewise.set_num_threads(before.threads);
%     assert(after.threads == 1)
%
%   See also tilewise.info.

tilewise.internal.tilewise('set_num_threads', varargin{:});
end
