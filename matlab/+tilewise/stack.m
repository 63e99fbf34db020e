function result = stack(varargin)
%STACK Average images as their matrices move them.
%   RESULT = tilewise.stack(IMAGES, MATRICES, NAME, VALUE, ...)
%
%   IMAGES is HxWxKx... and MATRICES is 2x3xKx..., as tilewise.align gives them.
%   RESULT is HxWx.... Samples that are NaN, outside their image or of a NaN matrix
%   are left out, so borders do not darken. A pixel with none is NaN.
%
%   Options:
%     'weights'        A vector of K, or Kx.... By default they are equal.
%     'interpolation'  'cubic' (default), 'linear' or 'nearest'.
%     'channel_axis'   The dimension of the colours, such as 3. They move together.
%     'dtype'          The result's class, as in tilewise.convolve.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     scene = tilewise.box_mean(rand(90), 3);
%     movie = cat(3, scene(1:64, 3:66), scene(4:67, 5:68), scene(9:72, 1:64));
%     difference = tilewise.stack(movie, tilewise.align(movie)) - movie(:, :, 2);
%     assert(norm(difference(3:62, 3:62)) < 0.05)
%
%   See also tilewise.align, tilewise.warp_affine.

result = tilewise.internal.tilewise('stack', varargin{:});
end
