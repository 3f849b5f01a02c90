-- The mean degrees d = k alpha at which random k-SAT changes phase, from sweeps/sat_thresholds.toml.
SELECT k,
       ROUND(CAST(MAX(CASE WHEN name = 'd_giant' THEN value END) AS NUMERIC), 4) AS d_giant,
       ROUND(CAST(MAX(CASE WHEN name = 'd_ms' THEN value END) AS NUMERIC), 4) AS d_ms,
       ROUND(CAST(MAX(CASE WHEN name = 'd_con' THEN value END) AS NUMERIC), 4) AS d_con,
       ROUND(CAST(MAX(CASE WHEN name = 'd_uniq' THEN value END) AS NUMERIC), 4) AS d_uniq,
       ROUND(CAST(MAX(CASE WHEN name = 'd_pure' THEN value END) AS NUMERIC), 4) AS d_pure,
       ROUND(CAST(MAX(CASE WHEN name = 'd_sat' THEN value END) AS NUMERIC), 4) AS d_sat
FROM thresholds
WHERE experiment = 'sat.thresholds'
GROUP BY k
ORDER BY k;
