<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint damping="0.5" armature="0.02"/>
    <geom type="capsule" size="0.025" rgba="0.12 0.44 0.92 1"/>
    <position kp="12" kv="2" inheritrange="1"/>
  </default>
  <worldbody>
    <light pos="0 -1 2" dir="0 0.5 -1"/>
    <camera name="front" pos="0.3 -1.2 0.7" xyaxes="1 0 0 0 0.35 1"/>
    <geom type="plane" size="1 1 0.1" rgba="0.9 0.9 0.9 1"/>
    <body name="post" pos="0 0 0.05">
      <joint name="turn" axis="0 0 1" range="-1.5 1.5"/>
      <geom fromto="0 0 0 0 0 0.2"/>
      <body name="upper" pos="0 0 0.2">
        <joint name="shoulder" axis="0 1 0" range="-1.5 0.2"/>
        <geom fromto="0 0 0 0.3 0 0"/>
        <body name="lower" pos="0.3 0 0">
          <joint name="elbow" axis="0 1 0" range="0 2.2"/>
          <geom fromto="0 0 0 0.25 0 0"/>
          <site name="tip" pos="0.25 0 0" size="0.03" rgba="0.85 0.28 0.06 1"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="turn" joint="turn"/>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 -0.7 1.2" ctrl="0 -0.7 1.2"/>
  </keyframe>
</mujoco>
