-- Where the CPU time went. A point's cost is repeated for each quantity, so take it once.
SELECT experiment, method, n, COUNT(*) AS points, SUM(cpu_seconds) / 3600 AS core_hours,
       SUM(cpu_seconds) / NULLIF(SUM(samples), 0) AS seconds_per_sample
FROM (SELECT point_id, experiment, method, n, MAX(cpu_seconds) AS cpu_seconds,
             MAX(samples + undecided) AS samples
      FROM stored_results
      GROUP BY point_id, experiment, method, n) each_point
GROUP BY experiment, method, n
ORDER BY core_hours DESC;
