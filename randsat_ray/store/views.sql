-- The views, in SQL that SQLite 3.26 and PostgreSQL both accept. They are rebuilt after every migration.
-- PostgreSQL replaces a view only if its columns keep their names and order. So new columns go last, and
-- a migration must rename a column in the views too.

CREATE VIEW listed_points AS
SELECT s.name AS sweep, p.point_id, m.experiment, m.method, m.version, s.seed,
       p.k, p.d, p.alpha, p.theta, p.t, p.n, p.algorithm, p.options,
       r.state, r.target_sample_count, r.contiguous_sample_count,
       r.estimate_sample_count, r.failure, r.theory_point_id, r.is_probe,
       r.point AS point_row, p.method AS method_row, m.is_outdated,
       CASE WHEN r.state = 'failed' THEN r.failure || '. Fix the cause, and run the sweep again.'
            WHEN r.state = 'partial' THEN 'Not all samples are stored yet. Run the sweep again to continue.'
            WHEN m.is_outdated THEN 'A later version of the method corrects its numbers. Run the sweep again.'
       END AS state_reason
FROM requests r
JOIN sweeps s ON s.id = r.sweep
JOIN points p ON p.id = r.point
JOIN methods m ON m.id = p.method;

CREATE VIEW listed_estimates AS
SELECT l.sweep, l.point_id, l.experiment, l.method, l.version, l.seed,
       l.k, l.d, l.alpha, l.theta, l.t, l.n, l.algorithm, l.options,
       l.state, l.target_sample_count, l.contiguous_sample_count, l.estimate_sample_count,
       l.failure, l.theory_point_id, l.is_probe, l.point_row, l.method_row,
       q.name AS quantity, q.axis, e.value, e.stderr, e.ci_low, e.ci_high,
       COALESCE(e.samples, 0) AS samples, COALESCE(e.undecided, 0) AS undecided,
       COALESCE(e.cpu_seconds, 0.0) AS cpu_seconds,
       CASE WHEN l.state <> 'done' THEN l.state WHEN l.is_outdated THEN 'outdated'
            WHEN NOT e.in_domain THEN 'out_of_domain' WHEN NOT e.converged THEN 'unconverged' ELSE 'done'
       END AS status,
       COALESCE(l.state_reason, e.reason) AS reason
FROM listed_points l
JOIN quantities q ON q.method = l.method_row
LEFT JOIN estimates e ON e.point = l.point_row AND e.sample_count = l.estimate_sample_count AND e.quantity = q.name;

CREATE VIEW results AS
SELECT sweep, point_id, experiment, method, version, seed, k, d, alpha, theta, t, n, algorithm, options,
       quantity, value, stderr, ci_low, ci_high, samples, undecided, cpu_seconds, status, reason
FROM listed_estimates;

CREATE VIEW locations AS
SELECT l.sweep, l.quantity AS name, l.experiment, l.method, l.quantity,
       CAST(NULL AS DOUBLE PRECISION) AS level, l.options,
       l.axis, l.value, l.stderr, l.ci_low, l.ci_high, v.value AS published, v.source,
       l.k, l.d, l.alpha, l.theta, l.t, l.n, l.algorithm,
       CAST(NULL AS DOUBLE PRECISION) AS exponent, CAST(NULL AS DOUBLE PRECISION) AS fit_p,
       CASE WHEN l.status = 'done' AND l.value IS NULL THEN 'absent' ELSE l.status END AS status,
       CAST(NULL AS TEXT) AS search_id, CAST(NULL AS DOUBLE PRECISION) AS shift,
       CAST(NULL AS DOUBLE PRECISION) AS width, CAST(NULL AS BIGINT) AS samples,
       CASE WHEN l.status = 'done' AND l.value IS NULL
            THEN 'The transition does not exist at these parameters. Choose others.' ELSE l.reason
       END AS reason
FROM listed_estimates l
LEFT JOIN published_values v ON v.method = l.method_row AND v.quantity = l.quantity AND v.k = l.k
WHERE l.axis IS NOT NULL AND NOT l.is_probe
UNION ALL
SELECT w.name, s.name, s.experiment, s.method, s.quantity, s.level, s.options,
       s.axis, f.value, f.stderr, f.ci_low, f.ci_high, s.published, s.source,
       s.k, s.d, s.alpha, s.theta, s.t, NULLIF(f.size, 0), s.algorithm, f.exponent, f.fit_p,
       CASE s.state WHEN 'failed' THEN 'failed' ELSE f.status END,
       s.search_id, f.shift, f.width, f.samples,
       CASE s.state WHEN 'failed' THEN 'A probe failed. See the view `failures`, and run the sweep again.'
                    ELSE f.reason
       END
FROM searches s
JOIN sweeps w ON w.id = s.sweep
JOIN threshold_estimates f ON f.sweep = s.sweep AND f.search_id = s.search_id;

CREATE VIEW thresholds AS
SELECT sweep, name, experiment, method, quantity, level, options,
       axis, value, stderr, ci_low, ci_high, published, source, k,
       CASE axis WHEN 'd' THEN value WHEN 'alpha' THEN value * k ELSE d END AS d,
       CASE axis WHEN 'd' THEN value / k WHEN 'alpha' THEN value ELSE alpha END AS alpha,
       CASE axis WHEN 'theta' THEN value ELSE theta END AS theta,
       CASE axis WHEN 't' THEN value ELSE t END AS t,
       n, algorithm, exponent, fit_p, status, search_id, shift, width, samples, reason
FROM locations;

-- z divides by the larger of the two errors, since not every SQLite has a square root.
CREATE VIEW agreement AS
SELECT l.sweep, l.point_id, l.experiment, l.method, l.seed,
       l.k, l.d, l.alpha, l.theta, l.t, l.n, l.algorithm, l.options,
       l.quantity, l.value, l.stderr, l.ci_low, l.ci_high, l.samples,
       e.value AS theory, e.stderr AS theory_error, l.value - e.value AS difference,
       CASE WHEN l.stderr > 0
            THEN (l.value - e.value) / CASE WHEN e.stderr > l.stderr THEN e.stderr ELSE l.stderr END
       END AS z,
       CASE WHEN l.status <> 'done' THEN l.status WHEN NOT e.in_domain THEN 'out_of_domain'
            WHEN NOT e.converged THEN 'unconverged' ELSE 'done'
       END AS status,
       COALESCE(l.reason, e.reason) AS reason
FROM listed_estimates l
JOIN points p ON p.point_id = l.theory_point_id
JOIN estimates e ON e.point = p.id AND e.sample_count = 1 AND e.quantity = l.quantity;

CREATE VIEW stored_points AS
SELECT p.point_id, m.experiment, m.method, m.version, p.seed,
       p.k, p.d, p.alpha, p.theta, p.t, p.n, p.algorithm, p.options, p.id AS point_row, m.is_outdated,
       EXISTS (SELECT 1 FROM requests r
               WHERE r.sweep IN (SELECT id FROM sweeps) AND r.point = p.id AND r.state <> 'done') AS is_partial
FROM points p
JOIN methods m ON m.id = p.method;

CREATE VIEW stored_results AS
SELECT point_id, experiment, method, version, seed, k, d, alpha, theta, t, n, algorithm, options,
       e.quantity, e.value, e.stderr, e.ci_low, e.ci_high, e.samples, e.undecided, e.cpu_seconds,
       CASE WHEN is_partial THEN 'partial' WHEN is_outdated THEN 'outdated'
            WHEN NOT e.in_domain THEN 'out_of_domain' WHEN NOT e.converged THEN 'unconverged' ELSE 'done'
       END AS status,
       CASE WHEN is_partial THEN 'Not all samples are stored yet. Run the sweep again to continue.'
            WHEN is_outdated THEN 'A later version of the method corrects its numbers. Run the sweep again.'
            ELSE e.reason
       END AS reason
FROM stored_points p
JOIN estimates e ON e.point = p.point_row
WHERE e.sample_count = (SELECT MAX(sample_count) FROM estimates WHERE point = p.point_row);

CREATE VIEW histograms AS
SELECT l.sweep, l.point_id, l.experiment, l.method, l.seed,
       l.k, l.d, l.alpha, l.theta, l.t, l.n, l.algorithm, l.options,
       b.quantity, b.bin, b.low, b.high, b.second_low, b.second_high,
       CASE WHEN b.in_domain THEN b.share END AS share, CASE WHEN b.in_domain THEN b.stderr END AS stderr, b.samples,
       CASE WHEN l.state <> 'done' THEN l.state WHEN l.is_outdated THEN 'outdated'
            WHEN NOT b.in_domain THEN 'out_of_domain' WHEN NOT b.converged THEN 'unconverged' ELSE 'done'
       END AS status,
       COALESCE(l.state_reason, b.reason) AS reason
FROM listed_points l
JOIN bins b ON b.point = l.point_row AND b.sample_count = l.estimate_sample_count;

CREATE VIEW failures AS
SELECT sweep, point_id, experiment, method, seed, k, d, alpha, theta, t, n, algorithm, options,
       failure AS cause
FROM listed_points
WHERE state = 'failed';

CREATE VIEW progress AS
SELECT s.name AS sweep, s.point_count + COALESCE(c.probes, 0) AS points, COALESCE(c.done, 0) AS points_done,
       s.point_count + COALESCE(c.probes - c.done - c.failed, 0) AS points_left,
       COALESCE(c.failed, 0) AS points_failed,
       s.search_count - (SELECT COUNT(*) FROM searches WHERE sweep = s.id AND state <> 'partial') AS searches_left,
       CAST(COALESCE(c.samples_done, 0) AS BIGINT) AS samples_done,
       CAST(COALESCE(c.samples_left, 0) AS BIGINT) AS samples_left,
       u.outcome AS last_run, u.updated_at, u.workers, u.seconds_left
FROM sweeps s
LEFT JOIN (SELECT sweep,
                  COUNT(CASE WHEN is_probe THEN 1 END) AS probes,
                  COUNT(CASE WHEN state = 'done' THEN 1 END) AS done,
                  COUNT(CASE WHEN state = 'failed' THEN 1 END) AS failed,
                  SUM(contiguous_sample_count) AS samples_done,
                  SUM(CASE WHEN state = 'partial' THEN target_sample_count - contiguous_sample_count END) AS samples_left
           FROM requests GROUP BY sweep) c ON c.sweep = s.id
LEFT JOIN runs u ON u.id = (SELECT id FROM runs WHERE sweep = s.id ORDER BY updated_at DESC LIMIT 1);
