function scores = match(varargin)
%MATCH Score a template at every position in a region.
%   SCORES = tilewise.match(REGIONS, TEMPLATES, NAME, VALUE, ...)
%
%   REGIONS is HxWx... and TEMPLATES is hxwx...; the dimensions after the second
%   expand. SCORES is (H-h+1)x(W-w+1)x..., and SCORES(i, j) is for the window
%   whose top left pixel is REGIONS(i, j).
%
%   Options:
%     'metric'         'zncc' (default): zero-mean normalised correlation, from -1 to
%                      1; 0 for a flat window, NaN for a flat template. 'product'. 'ssd':
%                      squared difference. 'zssd': the same without each side's mean.
%                      'sad': absolute difference.
%     'channel_axis'   The dimension of the colours, such as 3. The other arguments
%                      then expand against the pages without it.
%     'dtype'          The result's class: 'single' or 'double', or 'uint8',
%                      'uint16' or 'int16', which round and saturate.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     region = magic(7);
%     scores = tilewise.match(region, region(2:4, 3:6), 'metric', 'ssd');
%     [row, column] = find(scores == 0);
%     assert(row == 2 && column == 3)
%
%   See also tilewise.locate, tilewise.correlate.

scores = tilewise.internal.tilewise('match', varargin{:});
end
