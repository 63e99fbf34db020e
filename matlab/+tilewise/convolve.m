function out = convolve(varargin)
%CONVOLVE Convolve pages of images with masks, as conv2 does one.
%   OUT = tilewise.convolve(IMAGES, MASKS, NAME, VALUE, ...)
%
%   IMAGES is HxWx... and MASKS is hxwx...; the dimensions after the second
%   expand. So N images take one hxw mask, a mask each as hxwxN, or a bank of M
%   masks as hxwx1xM.
%
%   Options:
%     'mode'           'full' (default), 'same' or 'valid', as in conv2.
%                      The word alone may also follow the other arguments.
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
%     images = rand(8, 8, 100);
%     bank = rand(3, 3, 1, 4);
%     out = tilewise.convolve(images, bank, 'mode', 'same');   % 8x8x100x4
%     assert(norm(out(:, :, 7, 2) - conv2(images(:, :, 7), bank(:, :, 1, 2), 'same')) < 1e-12)
%
%   See also tilewise.correlate, tilewise.box_sum.

out = tilewise.internal.tilewise('convolve', varargin{:});
end
