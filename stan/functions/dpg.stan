// The unrolled dual proximal gradient (DPG) network.
//
// A graph of N nodes has one value per pair, in the order (1,2), (1,3), ..., (N-1,N).
// A pair's cost is theta times its distance. A node's dual variable is lambda.

/**
 * The positive root x of n x^2 + d x = 1, written so that neither sign of d loses digits.
 */
real positive_root(int n, real d) {
  real root = sqrt(square(d) + 4 * n);
  return d > 0 ? 2 / (root + d) : (root - d) / (2 * n);
}

/**
 * The edge weights a_ij = max(0, (lambda_i + lambda_j) / 2 - cost_ij).
 */
vector edge_weights(vector lambda, vector cost) {
  int N = rows(lambda);
  vector[rows(cost)] weight;
  int p = 0;
  for (i in 1:(N - 1)) {
    for (j in (i + 1):N) {
      p += 1;
      weight[p] = fmax(0, 0.5 * (lambda[i] + lambda[j]) - cost[p]);
    }
  }
  return weight;
}

/**
 * Each node's sum of weights. Nearly all the time goes here, so the weights are not stored.
 *
 * @param last Each node's last pair, in a list that is in order of the pairs' lower nodes
 * @param partner Each listed pair's higher node
 */
array[] real node_degrees(vector lambda, vector cost, array[] int last, array[] int partner) {
  vector[rows(lambda)] half = 0.5 * lambda;
  array[rows(lambda)] real degree = zeros_array(rows(lambda));
  int first = 1;
  for (i in 1:rows(lambda)) {
    real own_half = half[i], own_degree = degree[i];
    for (p in first:last[i]) {
      int j = partner[p];
      real level = own_half + half[j];
      if (level > cost[p]) {
        real weight = level - cost[p];
        own_degree += weight;
        degree[j] += weight;
      }
    }
    degree[i] = own_degree;
    first = last[i] + 1;
  }
  return degree;
}

/**
 * The duals after so many layers from a start. Accelerated layers add FISTA's momentum.
 *
 * @param others The number of other nodes in each node's graph
 */
vector run_layers(vector start, vector cost, array[] int others, array[] int last,
                  array[] int partner, int steps, int accelerated) {
  vector[rows(start)] lambda = start, lookahead = start;
  real momentum = 1;
  for (layer in 1:steps) {
    vector[rows(start)] previous = lambda;
    array[rows(start)] real degree = node_degrees(lookahead, cost, last, partner);
    real earlier = momentum;
    for (i in 1:rows(start)) {
      lambda[i] = positive_root(others[i], degree[i] - others[i] * lookahead[i]);
    }
    // At a fixed point, further layers change nothing.
    if (layer % 8 == 0 && max((abs(lambda - previous) + abs(lambda - lookahead)) ./ lambda) < 1e-13) {
      break;
    }
    momentum = (1 + sqrt(1 + 4 * square(earlier))) / 2;
    lookahead = accelerated ? lambda + (earlier - 1) / momentum * (lambda - previous) : lambda;
  }
  return lambda;
}

/**
 * Each node's dual as if its neighbours had the same one: the root of
 * sum_j max(0, x - cost_ij) = 1 / x. It is the least, over k, of the root
 * with the node's k cheapest pairs switched on.
 */
vector local_start(int N, vector cost) {
  vector[N] lambda = rep_vector(positive_infinity(), N);
  for (i in 1:N) {
    vector[N - 1] own;
    for (j in 1:(N - 1)) {
      int low = min(i, j);
      int high = j < i ? i : j + 1;
      own[j] = cost[((low - 1) * (2 * N - low)) %/% 2 + high - low];
    }
    own = cumulative_sum(sort_asc(own));
    for (k in 1:(N - 1)) {
      lambda[i] = fmin(lambda[i], positive_root(k, -own[k]));
    }
  }
  return lambda;
}

/**
 * One graph's duals after `depth` layers.
 *
 * Accelerated layers start from local_start(). Plain layers start from the published weights 0.5
 * and duals 17, so the distances do not enter the first of them.
 */
vector unroll(int N, vector cost, int depth, int accelerated) {
  vector[N] start = to_vector(rep_array(positive_root(N - 1, (N - 1) * (0.5 - 17)), N));
  array[N] int last;
  array[rows(cost)] int partner;
  int p = 0;
  for (i in 1:N) {
    for (j in (i + 1):N) {
      p += 1;
      partner[p] = j;
    }
    last[i] = p;
  }
  if (accelerated) {
    start = local_start(N, cost);
  }
  return run_layers(start, cost, rep_array(N - 1, N), last, partner, depth - 1 + accelerated,
                    accelerated);
}

/**
 * The network's output, Gamma_theta(distance), for graphs laid end to end.
 *
 * @param nodes The size of each graph
 * @return One edge weight per pair
 */
vector dpg(real theta, vector distance, array[] int nodes, int depth, int accelerated) {
  vector[rows(distance)] weight;
  int first = 1;
  for (N in nodes) {
    int pairs = (N * (N - 1)) %/% 2;
    vector[pairs] cost = theta * segment(distance, first, pairs);
    weight[first:(first + pairs - 1)] = edge_weights(unroll(N, cost, depth, accelerated), cost);
    first += pairs;
  }
  return weight;
}
