function out = correlate(varargin)
%CORRELATE Correlate pages of images with masks, as filter2 does one.
%   OUT = tilewise.correlate(IMAGES, MASKS, NAME, VALUE, ...)
%
%   As tilewise.convolve, but the masks are not flipped. Unlike filter2, it takes
%   the images first, and its default mode is 'full'.
%
%   Options:
%     'mode'           'full' (default), 'same' or 'valid', as in filter2.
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
%     slopes = tilewise.correlate([1 4 9 16], [-1 1], 'mode', 'valid');
%     assert(isequal(slopes, [3 5 7]))
%
%   See also tilewise.convolve, tilewise.match.

out = tilewise.internal.tilewise('correlate', varargin{:});
end
