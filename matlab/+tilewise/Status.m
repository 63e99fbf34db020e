classdef Status
%STATUS What became of a measurement of tilewise.locate or tilewise.track.
%   ok         The shift was found.
%   edge       The best position lies on the rim of the search.
%   undefined  There is nothing to match.
%   outlier    The vector disagrees with its neighbours (track only).
%   weak       Chance could explain the peak.
%
%   Example:
%     found = tilewise.locate(rand(8), ones(4));
%     assert(found.status == tilewise.Status.undefined)
%
%   See also tilewise.locate, tilewise.track.

    properties (Constant)
        ok = uint8(0);
        edge = uint8(1);
        undefined = uint8(2);
        outlier = uint8(3);
        weak = uint8(4);
    end
end
