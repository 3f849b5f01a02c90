-- Thresholds in the limit of large n, beside published values. All three numbers are in units of `axis`.
SELECT DISTINCT experiment, name, method, k, axis, value, stderr, published, source
FROM thresholds
WHERE n IS NULL AND axis IN ('d', 'alpha') AND status = 'done'
ORDER BY experiment, name, k;
