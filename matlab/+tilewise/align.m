function [matrices, score] = align(varargin)
%ALIGN Fit the motion that lays images on a reference.
%   [MATRICES, SCORE] = tilewise.align(IMAGES, REFERENCE, NAME, VALUE, ...)
%   [MATRICES, SCORE] = tilewise.align(MOVIE, NAME, VALUE, ...)
%
%   IMAGES and REFERENCE are HxWx.... MATRICES is 2x3x..., and
%   tilewise.warp_affine(IMAGES, MATRICES) lies on the reference. It finds any shift
%   that leaves a fifth of the images overlapping, and turns of up to 10 degrees. It
%   ignores NaN, what is fixed to the sensor, and parts that move otherwise. Images
%   that agree no better than by chance give a NaN matrix. SCORE is 1x1x...: each
%   image's correlation with the reference, once it lies on it.
%
%   MOVIE is HxWxKx..., and its frames are laid on frame floor(K / 2) + 1.
%
%   Options:
%     'model'          'translation' (default), 'rigid' or 'affine'.
%     'search'         The largest shift to find: one number, or [rows columns].
%     'mask'           HxWx..., false where a pixel of both images is missing.
%     'channel_axis'   The dimension of the colours, such as 3. They move together.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     scene = tilewise.box_mean(rand(160, 180), 5);
%     matrix = tilewise.align(scene(11:138, 16:143), scene(8:135, 11:138));
%     assert(norm(matrix - [1 0 5; 0 1 3]) < 0.05)
%
%   See also tilewise.stack, tilewise.warp_affine, tilewise.track.

if nargin > 1 && ~ischar(varargin{2}) && ~isa(varargin{2}, 'string')
    varargin = [varargin(1), {'reference'}, varargin(2:end)];
end
found = tilewise.internal.tilewise('align', varargin{:});
matrices = found.matrices;
score = found.score;
end
