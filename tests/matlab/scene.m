function values = scene(x, y)
%SCENE A smooth texture that never repeats, at any points.

values = 0;
for k = 1:40
    values = values + sin(0.02 * k * (cos(2.4 * k) * x + sin(2.4 * k) * y) + k ^ 2);
end
end
