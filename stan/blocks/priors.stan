theta ~ lognormal(prior_theta[1], prior_theta[2]);
delta ~ generalized_gamma(prior_delta[1], prior_delta[2], prior_delta[3]);
b ~ generalized_gamma(prior_b[1], prior_b[2], prior_b[3]);
beta ~ sinh_normal(prior_beta[1], prior_beta[2]);
