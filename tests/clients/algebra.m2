-- SPDX-License-Identifier: MIT
-- Groebner bases, resolutions and combinatorics in Macaulay2. $SIZE is the size, in percent.
percent = value getenv "SIZE";
setRandomSeed 1;

R = ZZ/32003[a..f];
for round to percent // 25 do (
    I := ideal random(R^1, R^{3:-2, 2:-3});
    print(betti res I, degree I, numgens source gens gb I));

Q = QQ[x_0..x_5];
cyclic = ideal(apply(1..5, d -> sum(6, i -> product(d, k -> x_((i + k) % 6)))), product gens Q - 1);
print(degree cyclic, hash toString gens gb cyclic);

shapes = flatten apply(10 + percent // 5, n -> partitions n);
print tally apply(shapes, p -> #(unique toList conjugate p));

powers = apply(percent // 10 + 1, n -> (1 + sum gens Q)^n);
print sum(powers, p -> sum(listForm p, (exponents, coefficient) -> coefficient * max exponents));
