function out = dot(varargin)
%DOT The sum of the products of two pages.
%   OUT = tilewise.dot(A, B, NAME, VALUE, ...)
%
%   A and B are HxWx..., and the dimensions after the second expand. OUT is
%   1x1x..., as from sum(sum(A .* B, 1), 2), but the products are never stored.
%
%   Options:
%     'dtype'          The result's class: 'single' or 'double', or 'uint8',
%                      'uint16' or 'int16', which round and saturate.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     patches = cat(3, [1 2; 3 4], [5 6; 7 8]);
%     traces = tilewise.dot(patches, eye(2));   % 1x1x2
%     assert(isequal(traces(:), [5; 13]))
%
%   See also tilewise.match, tilewise.weighted_sum.

out = tilewise.internal.tilewise('dot', varargin{:});
end
