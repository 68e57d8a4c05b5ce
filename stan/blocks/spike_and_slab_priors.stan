// Two priors are on log odds, so each is followed by the Jacobian of that transform.
size ~ lognormal(-1.5, 0.5);
size_spread ~ lognormal(-0.9, 0.4);
target += normal_lpdf(logit(positive) | 0, 2) - log(positive) - log1m(positive);
target += normal_lpdf(logit(spike / 0.3) | 0, 0.5) - log(spike) - log1m(spike / 0.3);
// A correlation of 0.1 is small by convention, but not negligible. Without this, a spike could
// swallow all but the strongest edges of a questionnaire.
target += -(2 * size * spike / 0.1)^4;
