-- The distance from the limit at each size, and the factor by which it shrank since the size before.
SELECT sweep, experiment, quantity, k, d, theta, n, difference, stderr,
       LAG(difference) OVER (PARTITION BY sweep, experiment, quantity, k, d, theta, t, algorithm, options
                             ORDER BY n) / NULLIF(difference, 0) AS shrinkage
FROM agreement
WHERE method = 'instances' AND status = 'done' AND value IS NOT NULL
ORDER BY sweep, experiment, quantity, k, d, COALESCE(theta, 0), n;
