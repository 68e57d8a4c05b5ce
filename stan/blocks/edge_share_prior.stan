// It is on the log odds, so the Jacobian of that transform follows.
target += student_t_lpdf(logit(edge_share) | 4, prior_share[1], prior_share[2])
          - log(edge_share) - log1m(edge_share);
