<?xml version="1.0" encoding="UTF-8"?>
<!-- Maven only resolves a class path for each client, so that none sees another's libraries. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>redstart.interop</groupId>
  <artifactId>clients</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <modules>
    <module>jedis</module>
    <module>lettuce</module>
    <module>redisson</module>
    <module>redisson3</module>
    <module>spring</module>
  </modules>
</project>
