# The general detector, saved as outputs/detector, and then Detoxify on the same tests.
stages:
  - notebook: 11_general
    parameters: {save_model: true}
