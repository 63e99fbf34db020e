function found = locate(varargin)
%LOCATE Find templates in regions, to a fraction of a pixel.
%   FOUND = tilewise.locate(REGIONS, TEMPLATES, NAME, VALUE, ...)
%
%   REGIONS is HxWx... and TEMPLATES, which is smaller, is hxwx.... FOUND has:
%     shift   2x1x...: [x; y] of the template in the region, from the centred position.
%     score   1x1x...: the best whole-pixel score.
%     status  1x1x...: tilewise.Status.ok; edge, if the best lies on the rim of the
%             search, where shift then stays; weak, if chance could explain it; or
%             undefined, and shift is NaN.
%   NaN pixels are left out. Of equal peaks, the one nearest to no shift wins.
%
%   Options:
%     'metric'         'zncc' (default), 'ssd', 'zssd' or 'sad', as in tilewise.match.
%     'refine'         The fraction of a pixel comes from 'gradient' (default),
%                      from a 'quadratic' fit to the scores, or is left out: 'none'.
%     'mask'           hxwx..., false where a template's pixel is missing.
%     'device'         'cuda' or 'cuda:1' does the work on that GPU.
%
%   Example:
%     region = rand(26, 26);
%     found = tilewise.locate(region, region(3:22, 6:25));
%     assert(found.status == tilewise.Status.ok && norm(found.shift - [2; -1]) < 0.01)
%
%   See also tilewise.match, tilewise.track, tilewise.Status.

found = tilewise.internal.tilewise('locate', varargin{:});
end
