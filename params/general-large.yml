# The general detector at a GPU's size, saved as outputs/detector-large. It has not been run, nor its settings tuned.
stages:
  - notebook: 11_general
    parameters:
      method: general-large
      model: FacebookAI/roberta-large
      frozen_layers: 0
      learning_rate: 1e-5
      epochs: 2
      save_model: true
      link: outputs/detector-large
