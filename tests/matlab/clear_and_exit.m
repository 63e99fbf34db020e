% A script, since it clears everything: the library's threads survive that, and the exit.
for attempt = 1:3
    tilewise.set_num_threads(8);
    expect(tilewise.box_sum(ones(500), 3), 9 * ones(498))
    clear all
    clear functions
end
about = tilewise.info();
expect(about.threads, 8)
expect(tilewise.box_sum(ones(500), 3), 9 * ones(498))
