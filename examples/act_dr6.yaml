# LCDM from ACT's DR6 spectra, to ell = 8501, at the accuracy that ACT asks of CAMB.
theory:
  camb:
    extra_args:
      kmax: 10
      k_per_logint: 130
      lens_potential_accuracy: 8
      lens_output_margin: 2050
      lAccuracyBoost: 1.2
      min_l_logl_sampling: 6000
      DoLateRadTruncation: false
likelihood:
  act:
    class: candl.interface.CandlCobayaLikelihood
    data_set_file: packages/data/candl/ACT_DR6_CMB_only_v0/ACT_DR6_CMB_only.yaml
params:
  ombh2: {prior: [0.017, 0.027], ref: 0.0226}
  omch2: {prior: [0.09, 0.15], ref: 0.123}
  cosmomc_theta: {prior: [0.0103, 0.0105], ref: 0.010406}
  tau: {prior: {dist: norm, loc: 0.0566, scale: 0.0058}}
  logA: {prior: [2.6, 3.5], ref: 3.05, drop: true}
  As: "lambda logA: 1e-10 * np.exp(logA)"
  ns: {prior: [0.9, 1.1], ref: 0.97}
  A_act: {prior: {dist: norm, loc: 1, scale: 0.003}}
  P_act: {prior: [0.9, 1.1], ref: 1}
  H0:
  sigma8:
sampler:
  mcmc:
