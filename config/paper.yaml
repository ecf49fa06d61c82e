# The campaign of Thévenin, Gréa, Kluth and Nadiga (arXiv:2403.17832): 467 runs on 1024² × 2048
# points, and all its analyses. The points are our own sample of its prior.
#
#     plumelab plan --configfile config/paper.yaml --profile slurm
#     snakemake --profile slurm --configfile config/paper.yaml
title: Rayleigh-Taylor at the scale of the paper
results: results/paper

# Eq. 11
prior:
  R: [0.2, 35]
  B: [0.01, 1.7]
  S: [0.5, 10]
  D: [0.7, 20]

design:
  samples: 465
  phases: shared
  cases:
    inertial: {R: 12.5, B: 0.14, S: 3, D: 3}
    diffusive: {R: 2.35, B: 0.14, S: 3, D: 3}

dns:
  n: 1024
  t_end: 170

sensitivity:
  t_end: 150

budget_core_hours: 300000
