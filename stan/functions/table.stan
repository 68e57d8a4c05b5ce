// The table over theta.
//
// The layers depend on one scalar, so they are run once, on plain numbers, at a few knots.
// Between two knots each edge weight is interpolated linearly in theta.

/**
 * The labelled pairs' weights at each knot, as a column.
 */
matrix dpg_table(vector knots, vector distance, array[] int nodes, int depth, int accelerated,
                 array[] int labelled) {
  matrix[size(labelled), rows(knots)] table;
  for (k in 1:rows(knots)) {
    table[:, k] = dpg(knots[k], distance, nodes, depth, accelerated)[labelled];
  }
  return table;
}

/**
 * The k with knots[k] <= theta < knots[k + 1]; the first or last interval beyond the ends.
 */
int find_interval(real theta, vector knots) {
  int k = 1;
  int after = rows(knots);
  while (after - k > 1) {
    int middle = (k + after) %/% 2;
    if (theta >= knots[middle]) {
      k = middle;
    } else {
      after = middle;
    }
  }
  return k;
}

/**
 * The shares of two knots in the straight line through them, at theta.
 */
vector knot_shares(real theta, vector two_knots) {
  real t = (theta - two_knots[1]) / (two_knots[2] - two_knots[1]);
  return [1 - t, t]';
}

/**
 * floor(value) as an int, which carries no gradient. It stops at a million either way.
 */
int whole_part(real value) {
  int whole = -1048576;
  int stride = 1048576;
  while (stride > 0) {
    whole += stride * (value >= whole + stride);
    stride = stride %/% 2;
  }
  return whole;
}

/**
 * The labelled pairs' weights at theta.
 *
 * With no knots, every gradient goes through the layers. Beyond the knots, exact_beyond runs the
 * layers at two thetas 0.05% apart, which is slow but right. Without it the table is extrapolated,
 * and the caller must see to it that no draw lies out there.
 */
vector dpg_weights(real theta, data matrix table, data vector knots, int exact_beyond,
                   data vector distance, array[] int nodes, int depth, int accelerated,
                   array[] int labelled) {
  if (rows(knots) == 0) {
    return dpg(theta, distance, nodes, depth, accelerated)[labelled];
  }
  if (exact_beyond && (theta < knots[1] || theta > knots[rows(knots)])) {
    int i = whole_part(2000 * log(theta));
    return dpg_table(exp([i, i + 1]' / 2000), distance, nodes, depth, accelerated, labelled)
           * knot_shares(theta, exp([i, i + 1]' / 2000));
  }
  int k = find_interval(theta, knots);
  return table[:, k:(k + 1)] * knot_shares(theta, knots[k:(k + 1)]);
}
