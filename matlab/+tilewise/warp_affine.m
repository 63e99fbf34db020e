function out = warp_affine(varargin)
%WARP_AFFINE Move images by affine matrices.
%   OUT = tilewise.warp_affine(IMAGES, MATRICES, NAME, VALUE, ...)
%
%   MATRICES is 2x3x... or 3x3x.... What was at column x and row y, counted from
%   1, appears at the matrix times [x; y; 1]. A matrix that is not finite, or has
%   no inverse when one is needed, gives NaN. A third row must be [0 0 1], to
%   within 1e-4 pixel.
%
%   Options:
%     'shape'          The result's [rows columns]. By default those of IMAGES.
%     'inverse'        true if the matrices lead from the result to the image.
%     'interpolation'  'nearest', 'linear' (default), 'cubic' (Keys, a = -0.5) or
%                      'spline'. With 'nearest', 'dtype' may be the images' class.
%     'boundary'       How the image continues: 'constant' (default), 'nearest',
%                      'reflect', 'mirror' or 'wrap'.
%     'fill'           The value outside, for 'constant'. Default 0.
%     'channel_axis'   The dimension of the colours, such as 3. The other arguments
%                      then expand against the pages without it.
%     'dtype'          The result's class: 'single' or 'double', or 'uint8',
%                      'uint16' or 'int16', which round and saturate.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     one_to_the_right = [1 0 1; 0 1 0];
%     assert(isequal(tilewise.warp_affine([1 2 3; 4 5 6], one_to_the_right), [0 1 2; 0 4 5]))
%
%   See also tilewise.affine_grid, tilewise.remap.

out = tilewise.internal.tilewise('warp_affine', varargin{:});
end
