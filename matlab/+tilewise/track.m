function field = track(varargin)
%TRACK Measure how each window of a reference has moved.
%   FIELD = tilewise.track(IMAGES, REFERENCE, NAME, VALUE, ...)
%
%   IMAGES and REFERENCE are HxWx.... For ny by nx windows, FIELD has:
%     centres  ny x nx x 2: x and y of the windows in the reference, counted from 1.
%     shift    ny x nx x 2 x ...: x and y from there to the image; NaN unless ok.
%     score    ny x nx x ...: the best whole-pixel score.
%     status   ny x nx x ...: one of tilewise.Status.
%   Sizes are [rows columns], or one number for both.
%
%   Options:
%     'window'         The size of a window. Default 32.
%     'search'         The largest shift to find. Default 8.
%     'step'           From one window to the next. By default half a window.
%     'metric'         'zncc' (default), 'ssd', 'zssd' or 'sad', as in tilewise.match.
%     'refine'         The fraction of a pixel comes from 'gradient' (default),
%                      from a 'quadratic' fit to the scores, or is left out: 'none'.
%     'validate'       true (default) marks vectors that disagree with their neighbours.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     reference = tilewise.box_mean(rand(100, 120), 3);
%     field = tilewise.track(circshift(reference, [1 3]), reference);
%     assert(all(all(abs(field.shift(:, :, 1) - 3) < 0.01 & abs(field.shift(:, :, 2) - 1) < 0.01)))
%
%   See also tilewise.points, tilewise.locate, tilewise.align, tilewise.Status.

field = tilewise.internal.tilewise('track', varargin{:});
end
