-- The three lines of the decimation diagram of XORSAT, one row for each (k, d).
SELECT k, d,
       MAX(CASE WHEN name = 'theta_reconstruction' THEN theta END) AS reconstruction,
       MAX(CASE WHEN name = 'theta_condensation' THEN theta END) AS condensation,
       MAX(CASE WHEN name = 'theta_propagation' THEN theta END) AS propagation
FROM thresholds
WHERE experiment = 'xorsat.boundaries' AND status = 'done'
GROUP BY k, d
ORDER BY k, d;
