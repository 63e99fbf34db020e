function out = warp_perspective(varargin)
%WARP_PERSPECTIVE Move images by homographies.
%   OUT = tilewise.warp_perspective(IMAGES, MATRICES, NAME, VALUE, ...)
%
%   MATRICES is 3x3x.... What was at column x and row y, counted from 1, appears
%   at (u / w, v / w), where [u; v; w] is the matrix times [x; y; 1]. A point at
%   infinity takes 'fill'. A matrix that is not finite, or has no inverse when
%   one is needed, gives NaN.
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
%     out = tilewise.warp_perspective([10 20 30], [6 0 0; 1 0 1; 1 0 1], 'inverse', true);
%     assert(isequal(out, [30 0 0]))
%
%   See also tilewise.warp_affine, tilewise.resize.

out = tilewise.internal.tilewise('warp_perspective', varargin{:});
end
