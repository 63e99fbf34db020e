function out = gaussian(varargin)
%GAUSSIAN Smooth with a Gaussian, or take its derivatives.
%   OUT = tilewise.gaussian(IMAGES, SIGMA, NAME, VALUE, ...)
%
%   Smooths each page of IMAGES (HxWx...) along its rows and then down its
%   columns, and keeps its size. SIGMA is in pixels, one number or [rows columns],
%   from 0, which leaves a dimension as it is, to 1e6. The weights reach
%   floor(4 * SIGMA + 0.5) pixels to either side.
%
%   Options:
%     'order'          Of the derivative, 0 (default), 1 or 2: one number or
%                      [rows columns].
%     'boundary'       How the image continues: 'constant', 'nearest', 'reflect'
%                      (default), 'mirror' or 'wrap'.
%     'fill'           The value outside in both passes, for 'constant'. Default 0.
%     'channel_axis'   The dimension of the colours, such as 3. The other arguments
%                      then expand against the pages without it.
%     'dtype'          The result's class: 'single' or 'double', or 'uint8',
%                      'uint16' or 'int16', which round and saturate.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     ramp = repmat(3 * (1:40), 30, 1);
%     slope = tilewise.gaussian(ramp, 2, 'order', [0 1]);
%     assert(abs(slope(15, 20) - 3) < 0.01)
%
%   See also tilewise.convolve, tilewise.box_mean.

out = tilewise.internal.tilewise('gaussian', varargin{:});
end
