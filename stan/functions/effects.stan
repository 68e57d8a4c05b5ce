// The sampler's coordinates for the graphs' own parameters.
//
// Centred coordinates fail where labels are few, and non-centred ones where they are many. These
// measure each graph from a normal guess at its posterior, so they suit both. A poor guess costs
// speed, not correctness; a guess of zeros is the usual non-centred form.

/**
 * Each graph's (log theta, log delta, log b) at z. Adds the log Jacobian determinant.
 *
 * @param guess For each graph, a normal approximation to its likelihood. Its columns are the
 *   precision (3), the precision times the mean (1), and how each beta pulls on that (J).
 */
array[] vector graph_effects_jacobian(array[] vector z, vector centre, matrix spread, vector beta,
                                      data array[] matrix guess) {
  array[size(z)] vector[3] effect;
  vector[1 + rows(beta)] pull = append_row(1, -beta);
  for (g in 1:size(z)) {
    matrix[3, 3] precision = guess[g, :, :3];
    matrix[3, 3] root = cholesky_decompose(add_diag(quad_form_sym(precision, spread), 1));
    vector[3] mean = mdivide_left_tri_low(
        root, spread' * (guess[g, :, 4:] * pull - precision * centre));
    effect[g] = centre + spread * mdivide_right_tri_low((mean + z[g])', root)';
    jacobian += sum(log(diagonal(spread) ./ diagonal(root)));
  }
  return effect;
}
