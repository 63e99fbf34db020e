function field = track(varargin)
%TRACK Measure how each window of a reference has moved.
%   FIELD = tilewise.track(IMAGES, REFERENCE, NAME, VALUE, ...)
%
%   IMAGES and REFERENCE are HxWx.... For ny by nx windows, FIELD has:
%     centres   ny x nx x 2: x and y of the windows in the reference, counted from 1.
%     shift     ny x nx x 2 x ...: x and y from there to the image; NaN unless ok.
%     score     ny x nx x ...: the correlation of the deformed window, or the best
%               whole-pixel score of a single pass.
%     status    ny x nx x ...: one of tilewise.Status.
%     gradient  ny x nx x 2 x 2 x ...: (:, :, i, j) is the derivative of the shift's
%               x (i = 1) or y (i = 2) by x (j = 1) or y (j = 2).
%     sigma     ny x nx x 2 x ...: the estimated standard error of the shift.
%     window    [rows columns], for tilewise.points.
%   Sizes are [rows columns], or one number for both. Pixels that are NaN are left out.
%
%   Options:
%     'window'         The size of a window. Default 32.
%     'search'         The largest shift to find, counted from the guess. Default 32,
%                      or 8 in a single pass.
%     'step'           From one window to the next. By default half a window.
%     'metric'         'zncc' (default), 'ssd', 'zssd' or 'sad', as in tilewise.match.
%     'refine'         'deform' (default) follows strain, shear and turns of up to 15
%                      degrees. 'gradient', 'quadratic' and 'none' take a single pass
%                      with rigid windows, as in tilewise.locate.
%     'validate'       true (default) marks vectors that disagree with their neighbours.
%     'mask'           HxWx...: false where a pixel of both images is missing.
%     'guess'          An earlier FIELD, a shift [x y] or 2x1x..., or the matrices of
%                      tilewise.align.
%     'channel_axis'   The dimension of the colours, which move together.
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
