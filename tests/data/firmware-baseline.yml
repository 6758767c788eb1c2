---
schema_version: 1
models:
  "10de:2330":
    firmware:
      vbios: ["96.00.DA.00.0C"]
      inforom: ["G520.0200.00.05"]
  "1002:74a1":
    firmware:
      vbios: [113-M3000100-102]
hosts:
  node:
    - pci_address: "0000:00:06.0"
      model: "10de:2330"
      uuid: GPU-00000001-1111-2222-3333-444444444444
    - pci_address: "0000:c1:00.0"
      model: "1002:74a1"
      serial: "000000000001"
    - pci_address: "0000:e1:00.0"
