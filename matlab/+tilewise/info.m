function about = info(varargin)
%INFO Describe this build and this machine.
%   ABOUT = tilewise.info()
%
%   ABOUT has the fields version, simd_target (the instruction set in use),
%   simd_targets, threads, gpus and why_no_gpu. Each of the gpus has a name, a
%   compute_capability (90 stands for 9.0), memory_bytes and an index, the N of
%   'cuda:N'. If there are none, why_no_gpu says what is missing.
%
%   Example:
%     about = tilewise.info();
%     assert(~isempty(about.gpus) || ~isempty(about.why_no_gpu))
%
%   See also tilewise.set_num_threads.

about = tilewise.internal.tilewise('info', varargin{:});
end
