-- How often each method's 95% interval holds the theory, and its worst z. At finite n, expect a drift.
SELECT sweep, experiment, method, quantity, n, COUNT(*) AS points,
       COUNT(CASE WHEN theory BETWEEN ci_low AND ci_high THEN 1 END) AS covered,
       MAX(ABS(z)) AS worst_z
FROM agreement
WHERE status = 'done' AND value IS NOT NULL
GROUP BY sweep, experiment, method, quantity, n
ORDER BY sweep, experiment, method, quantity, COALESCE(n, 0);
