// The parts of signals.stan.

/**
 * Where each graph's pairs end, after a first 0.
 */
array[] int pair_ends(array[] int nodes) {
  array[size(nodes) + 1] int ends = rep_array(0, size(nodes) + 1);
  for (g in 1:size(nodes)) {
    ends[g + 1] = ends[g] + choose(nodes[g], 2);
  }
  return ends;
}

/**
 * The symmetric matrix with a unit diagonal whose upper triangle holds these pairs, row by row.
 */
matrix symmetric(vector pairs, int N) {
  matrix[N, N] below = identity_matrix(N);
  int done = 0;
  for (i in 1:(N - 1)) {
    below[(i + 1):N, i] = segment(pairs, done + 1, N - i);
    done += N - i;
  }
  return symmetrize_from_lower_tri(below);
}

/**
 * The covariance of a row: that of the network, the common factors and the noise. The prior is
 * restricted to networks that have one, so others are rejected.
 */
matrix covariance(vector rho, vector D, matrix Lambda, vector noise) {
  int N = rows(D);
  matrix[N, N] Sigma = quad_form_diag(chol2inv(cholesky_decompose(symmetric(-rho, N))), inv(D));
  return add_diag(cols(Lambda) > 0 ? Sigma + tcrossprod(Lambda) : Sigma, noise);
}

/**
 * The likelihood of n normal rows whose correlations are R. Wishart's density has the same kernel,
 * but refuses more nodes than rows. Noise along lost_mean, on both sides, hides the rows' means.
 */
real correlations_lpdf(data matrix R, data real n, matrix Sigma, data vector lost_mean) {
  matrix[rows(R), rows(R)] total = Sigma + lost_mean * lost_mean';
  return -n / 2 * (log_determinant_spd(total)
                   + trace(mdivide_left_spd(total, R + lost_mean * lost_mean')));
}

/**
 * The correlations of as many new rows, pair by pair. Rows that were centred are so again.
 */
vector correlations_rng(real n, matrix Sigma, vector lost_mean) {
  int N = rows(Sigma);
  matrix[N, N] S = wishart_rng(fmax(n, N), Sigma);
  if (lost_mean[1] > 0) {
    matrix[N, N] centring = identity_matrix(N) - lost_mean * inv(lost_mean)' / N;
    S = centring * S * centring';
  }
  matrix[N, N] R = quad_form_diag(S, inv_sqrt(diagonal(S)));
  vector[choose(N, 2)] pairs;
  int done = 0;
  for (i in 1:(N - 1)) {
    pairs[(done + 1):(done + N - i)] = R[(i + 1):N, i];
    done += N - i;
  }
  return pairs;
}

/**
 * Each partial correlation, given its value with an error of this variance. Without any, they are
 * the same.
 */
vector without_error_rng(vector value, vector variance, vector log_odds, real size,
                         real size_spread, real spike) {
  vector[rows(value)] drawn;
  for (p in 1:rows(value)) {
    int is_edge = bernoulli_logit_rng(log_odds[p]);
    real centre = is_edge * (value[p] > 0 ? size : -size);
    real prior_variance = square(size * (is_edge ? size_spread : spike));
    real kept = prior_variance / (prior_variance + variance[p]);
    drawn[p] = centre + kept * (value[p] - centre) + sqrt(kept * variance[p]) * std_normal_rng();
  }
  return drawn;
}
