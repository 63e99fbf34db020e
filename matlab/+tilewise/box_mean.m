function out = box_mean(varargin)
%BOX_MEAN The mean of every window.
%   OUT = tilewise.box_mean(IMAGES, SIZE, NAME, VALUE, ...)
%
%   As tilewise.box_sum, divided by the window's area.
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
%                      'uint16' or 'int16', which round and saturate.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     smooth = tilewise.box_mean([3 6 9 12], [1 3], 'mode', 'same', 'boundary', 'nearest');
%     assert(norm(smooth - [4 6 9 11]) < 1e-12)
%
%   See also tilewise.box_sum.

out = tilewise.internal.tilewise('box_mean', varargin{:});
end
