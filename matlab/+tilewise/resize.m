function out = resize(varargin)
%RESIZE Shrink or enlarge pages of images.
%   OUT = tilewise.resize(IMAGES, SHAPE, NAME, VALUE, ...)
%
%   SHAPE is [rows columns], or one number for a square. The outer edges of the
%   images and the result are aligned.
%
%   Options:
%     'interpolation'  'nearest', 'linear' (default), 'cubic' (Keys, a = -0.5) or
%                      'area', the mean over each output pixel. With 'nearest',
%                      'dtype' may be the images' class.
%     'antialias'      Whether 'linear' and 'cubic' widen by as much as the image
%                      shrinks. Default true.
%     'channel_axis'   The dimension of the colours, such as 3. The other arguments
%                      then expand against the pages without it.
%     'dtype'          The result's class: 'single' or 'double', or 'uint8',
%                      'uint16' or 'int16', which round and saturate.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     photo = uint8(255 * rand(40, 60, 3));
%     small = tilewise.resize(photo, [10 15], 'dtype', 'uint8');
%     assert(isequal(size(small), [10 15 3]))
%
%   See also tilewise.warp_affine.

out = tilewise.internal.tilewise('resize', varargin{:});
end
