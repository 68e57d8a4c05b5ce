// No combination of the three varies by less than least_tau.
matrix[3, 3] spread = cholesky_decompose(add_diag(
    multiply_lower_tri_self_transpose(diag_pre_multiply(free_tau, free_L_omega)), square(least_tau)));
vector[3] tau = sqrt(rows_dot_self(spread));
matrix[3, 3] L_omega = diag_pre_multiply(inv(tau), spread);
