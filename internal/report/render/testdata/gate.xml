<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="probemesh" tests="7" failures="2" errors="1" time="0.000">
  <testsuite name="probemesh.run" tests="1" failures="1" errors="0" time="0.000" skipped="0">
    <testcase classname="probemesh.run" name="verdict" time="0.000">
      <failure message="FAIL: 1 of 5 paths affected, 1 unchecked, 1 cause, 1 waived finding, 0 µs">FAIL: 1 of 5 paths affected, 1 unchecked, 1 cause, 1 waived finding, 0 µs&#xA;1 path unchecked: n2 may not probe it.&#xA;Pod traffic was not checked.</failure>
    </testcase>
  </testsuite>
  <testsuite name="probemesh.rules" tests="4" failures="0" errors="1" time="0.000" skipped="2">
    <testcase classname="probemesh.rules" name="worker to control-plane: 6443/tcp open (API server)" time="0.000">
      <skipped message="Paths: 1 failed, 1 passed. The cause is among the findings."></skipped>
      <system-out>Paths: 1 failed, 1 passed. The cause is among the findings.&#xA;firewall-block: n1 drops 6443/tcp from n3&#xA;Asked for by profile kubeadm</system-out>
    </testcase>
    <testcase classname="probemesh.rules" name="n2 to n3: 30000-32767/tcp open (NodePorts)" time="0.000">
      <error message="Paths: 1 unchecked, 1 passed">Paths: 1 unchecked, 1 passed&#xA;Asked for by profile kubeadm</error>
    </testcase>
    <testcase classname="probemesh.rules" name="n1 to n2: 22/tcp blocked" time="0.000">
      <system-out>Paths: 1 passed&#xA;Asked for by spec.yaml:7</system-out>
    </testcase>
    <testcase classname="probemesh.rules" name="etcd to etcd: 2380/tcp open (etcd peers)" time="0.000">
      <skipped message="Paths: none selected"></skipped>
      <system-out>Paths: none selected&#xA;Asked for by profile kubeadm</system-out>
    </testcase>
  </testsuite>
  <testsuite name="probemesh.findings" tests="2" failures="1" errors="0" time="0.000" skipped="1">
    <testcase classname="probemesh.findings" name="firewall-block n1 ingress" time="0.000">
      <failure message="n1 drops 6443/tcp from n3">n1 drops 6443/tcp from n3&#xA;The rule is -A INPUT -j DROP&#xA;Remedy: Admit it, then run `probemeshctl check`.</failure>
    </testcase>
    <testcase classname="probemesh.findings" name="mtu-mismatch n2 eth0" time="0.000">
      <skipped message="Waived (until the move): n2 has MTU 1400"></skipped>
      <system-out>Waived (until the move): n2 has MTU 1400&#xA;Remedy: Raise it.</system-out>
    </testcase>
  </testsuite>
</testsuites>
