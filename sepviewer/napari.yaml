name: sepviewer
display_name: sepviewer
categories: [Segmentation]
contributions:
  commands:
    - id: sepviewer.segment
      title: Segment from a few strokes
      python_name: sepviewer.gui.plugin.panels:SegmentPanel
    - id: sepviewer.filters
      title: Learn and tune filters
      python_name: sepviewer.gui.plugin.panels:FiltersPanel
    - id: sepviewer.retina
      title: Open the retina sample
      python_name: sepviewer.gui.plugin.layers:retina_layers
    - id: sepviewer.neuron
      title: Open the neuron sample
      python_name: sepviewer.gui.plugin.layers:neuron_layers
  widgets:
    - command: sepviewer.segment
      display_name: Segment
    - command: sepviewer.filters
      display_name: Filters
  sample_data:
    - command: sepviewer.retina
      key: retina
      display_name: Retina (2D)
    - command: sepviewer.neuron
      key: neuron
      display_name: Neuron (3D)
