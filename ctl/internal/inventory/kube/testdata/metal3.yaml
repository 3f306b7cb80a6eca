apiVersion: v1
kind: Secret
metadata: {name: bmc}
stringData: {password: PLANTED}
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: rack1-u1}
spec:
  bmc: {address: "redfish://root:PLANTED@198.51.100.1/", credentialsName: PLANTED}
  bootMACAddress: 00-00-5E-00-53-01
  consumerRef: {kind: Metal3Machine, name: metal-a}
status:
  provisioning: {state: provisioned}
  hardware:
    hostname: w1.example.com
    nics:
    - {name: eno1, mac: "00:00:5e:00:53:01", ip: 203.0.113.2}
    - {name: eno1, mac: "00:00:5e:00:53:01", ip: "fe80::1%eno1"}
    - {name: eno2, mac: "00:00:5e:00:53:02", ip: 192.0.2.2}
    - {name: eno2, mac: "00:00:5e:00:53:02", ip: "2001:db8::2"}
    - {name: eno2.7, mac: "00:00:5e:00:53:02", ip: 169.254.0.9}
    - {name: eno3, mac: "00:00:5e:00:53:03", ip: ""}
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: rack1-u2}
spec: {bootMACAddress: "00:00:5e:00:53:11"}
status:
  provisioning: {state: registering}
  errorType: registration error
  errorMessage: ipmitool failed with password=PLANTED
---
apiVersion: metal3.io/v1alpha1
kind: HardwareData
metadata: {name: rack1-u3}
spec:
  hardware:
    hostname: localhost.localdomain
    nics: [{name: eno1, mac: "00:00:5e:00:53:21", ip: 203.0.113.3, pxe: true}]
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHostList
items:
- {metadata: {name: rack2-u1}, status: {hardware: {hostname: ramdisk}}}
- {metadata: {name: rack2-u2}, status: {hardware: {hostname: ramdisk}}}
