function out = remap(varargin)
%REMAP Sample images at points, as interp2 does.
%   OUT = tilewise.remap(IMAGES, POINTS, NAME, VALUE, ...)
%
%   POINTS is cat(3, X, Y), or HxWx2x... for several sets, and OUT is HxWx....
%   X counts columns and Y rows, from 1. The image is extended before it is
%   sampled, so its edges blend with 'fill'. A NaN point gives NaN.
%
%   Options:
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
%     x = [1.5 3];
%     y = [1 1.5];
%     assert(isequal(tilewise.remap([10 20 30; 40 50 60], cat(3, x, y)), [15 45]))
%
%   See also tilewise.affine_grid, tilewise.warp_affine.

out = tilewise.internal.tilewise('remap', varargin{:});
end
