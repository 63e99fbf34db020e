function out = box_sum(varargin)
%BOX_SUM The sum of every window.
%   OUT = tilewise.box_sum(IMAGES, SIZE, NAME, VALUE, ...)
%
%   As conv2 with ones(SIZE) on each page of IMAGES, at a cost that does not grow
%   with the window's area. SIZE is [rows columns], or one number for a square.
%
%   Options:
%     'mode'           'valid' (default), 'same' or 'full', as in conv2.
%                      The word alone may also follow the other arguments.
%     'boundary'       How the image continues: 'constant' (default), 'nearest',
%                      'reflect', 'mirror' or 'wrap'.
%     'fill'           The value outside, for 'constant'. Default 0.
%     'channel_axis'   The dimension of the colours, such as 3. The other arguments
%                      then expand against the pages without it.
%     'dtype'          The result's class: 'single' or 'double', or 'uint8',
%                      'uint16' or 'int16', which saturate. Integers of up to 32
%                      bits may also give 'int64', which is exact, or 'int32', which wraps.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     counts = uint8([200 100 50; 200 100 50]);
%     assert(isequal(tilewise.box_sum(counts, 2), [600 300]))
%
%   See also tilewise.box_mean, tilewise.convolve.

out = tilewise.internal.tilewise('box_sum', varargin{:});
end
