function points = affine_grid(varargin)
%AFFINE_GRID The points to which matrices take every pixel.
%   POINTS = tilewise.affine_grid(MATRICES, SHAPE, NAME, VALUE, ...)
%
%   MATRICES is 2x3x... or 3x3x..., and SHAPE is [H W]. POINTS is HxWx2x..., and
%   POINTS(y, x, :) is the matrix times [x; y; 1]. A matrix that is not finite gives
%   NaN. A third row must be [0 0 1], to within 1e-4 pixel.
%
%   Options:
%     'dtype'          The result's class: 'single' or 'double', or 'uint8',
%                      'uint16' or 'int16', which round and saturate.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     points = tilewise.affine_grid([2 0 0; 0 1 10], [3 4]);
%     [x, y] = meshgrid(1:4, 1:3);
%     assert(isequal(points, cat(3, 2 * x, y + 10)))
%
%   See also tilewise.remap, tilewise.warp_affine.

points = tilewise.internal.tilewise('affine_grid', varargin{:});
end
