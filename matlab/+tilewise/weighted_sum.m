function out = weighted_sum(varargin)
%WEIGHTED_SUM Add up a stack of matrices, each times its weight.
%   OUT = tilewise.weighted_sum(STACK, WEIGHTS, NAME, VALUE, ...)
%
%   STACK is HxWxKx... and WEIGHTS is a vector of K, or Kx... for several sums.
%   OUT is HxWx..., the sum of WEIGHTS(k) * STACK(:, :, k). A stack of one matrix
%   stands for K equal ones, and costs K + H*W operations, not K*H*W.
%
%   Options:
%     'channel_axis'   The dimension of the colours, such as 3. The other arguments
%                      then expand against the pages without it.
%     'dtype'          The result's class: 'single' or 'double', or 'uint8',
%                      'uint16' or 'int16', which round and saturate.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     stack = cat(3, [1 2; 3 4], [10 20; 30 40]);
%     assert(isequal(tilewise.weighted_sum(stack, [2 1]), [12 24; 36 48]))
%     assert(isequal(tilewise.weighted_sum([1 2; 3 4], 1:4), [10 20; 30 40]))
%
%   See also tilewise.dot.

out = tilewise.internal.tilewise('weighted_sum', varargin{:});
end
