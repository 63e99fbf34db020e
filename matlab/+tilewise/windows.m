function tiles = windows(varargin)
%WINDOWS Cut images into windows.
%   TILES = tilewise.windows(IMAGES, SIZE, NAME, VALUE, ...)
%
%   SIZE is [h w], or one number for a square. TILES is a copy, in the class of
%   IMAGES, of the windows that fit: h x w x ny x nx x ..., where TILES(:, :, i, j)
%   is the i-th from the top and the j-th from the left.
%
%   Options:
%     'step'           From one window to the next, as SIZE, which is the default.
%
%   Example:
%     frame = magic(6);
%     tiles = tilewise.windows(frame, [2 3]);   % 2x3x3x2
%     assert(isequal(tiles(:, :, 3, 2), frame(5:6, 4:6)))
%
%   See also tilewise.locate, tilewise.track.

tiles = tilewise.internal.tilewise('windows', varargin{:});
end
