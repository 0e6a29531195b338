# The HateBERT paper with its own settings, from Reddit dumps to Tables 1 and 2, for a GPU box.
# To skip the retraining, delete the first stage and put GroNLP/hateBERT in place of stage:hatebert.
stages:
  - notebook: 05_hatebert
    name: hatebert
    parameters:
      dumps: data/reddit-dumps # Pushshift's monthly comment files, up to March 2017
      texts: data/ral-e # built from them
      model: google-bert/bert-base-uncased
      epochs: 3 # these three are the defaults of transformers' masked-LM example
      learning_rate: 5e-5
      batch_size: 8
      checkpoint_every: 10000
  - notebook: 02_baselines
    parameters:
      method: ce
      epochs: 5 # Table 3
      learning_rate: 1e-5
      batch_size: 32
      max_length: 100
      schedule: linear # Table 3 gives 0 warm-up steps, as for transformers' linear schedule
      train_on_validation: true # the paper trains on each whole training set
      select: last
      evaluate_on: [offenseval, abuseval, hateval]
    grid:
      model: [google-bert/bert-base-uncased, "stage:hatebert"]
      dataset: [offenseval, abuseval, hateval]
      seed: [0, 1, 2, 3, 4]
  - notebook: 06_portability
slurm:
  time: 1440 # the retraining is requeued when this runs out, and resumes from its checkpoint
  gres: gpu:1
  cpus_per_task: 4
  mem: 32G
