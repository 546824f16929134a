# Cosmic shear with baryonic feedback, under the priors of the joint DES and KiDS analysis.
theory:
  camb:
    extra_args: {halofit_version: mead2020_feedback, num_massive_neutrinos: 3}
likelihood:
  des_y1.shear:
params:
  ombh2: {prior: [0.019, 0.026], ref: 0.0224}
  omch2: {prior: [0.051, 0.255], ref: 0.12}
  H0: {prior: [64, 82], ref: 68}
  logA: {prior: [1.61, 3.91], ref: 3.0, drop: true}
  As: "lambda logA: 1e-10 * np.exp(logA)"
  ns: {prior: [0.84, 1.1], ref: 0.965}
  HMCode_logT_AGN: {prior: [7.3, 8.0], ref: 7.8}
  omegam:
  sigma8:
  S8: {derived: "lambda sigma8, omegam: sigma8 * (omegam / 0.3) ** 0.5"}
sampler:
  mcmc:
