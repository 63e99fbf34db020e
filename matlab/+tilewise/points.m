function dense = points(varargin)
%POINTS Spread a tracked field over every pixel, for remap.
%   DENSE = tilewise.points(FIELD, SHAPE, NAME, VALUE, ...)
%
%   FIELD is from tilewise.track, and SHAPE is [H W]. DENSE is HxWx2x..., and
%   tilewise.remap(IMAGES, DENSE) lies on the reference. Shifts that are NaN, also
%   those that you set to NaN, are filled in from the nearest good ones. DENSE is NaN
%   where the nearest vector is 'edge' and no good one lies within two windows.
%
%   Options:
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     reference = tilewise.box_mean(rand(100, 120), 3);
%     moved = circshift(reference, [1 3]);
%     field = tilewise.track(moved, reference);
%     back = tilewise.remap(moved, tilewise.points(field, size(reference)));
%     assert(max(max(abs(back(9:90, 9:110) - reference(9:90, 9:110)))) < 0.01)
%
%   See also tilewise.track, tilewise.remap.

dense = tilewise.internal.tilewise('points', varargin{:});
end
