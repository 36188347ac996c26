<?xml version="1.0" encoding="UTF-8"?>
<!-- Compiles the programs of ../redisson against the previous major version of Redisson. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>redstart.interop</groupId>
    <artifactId>clients</artifactId>
    <version>1</version>
  </parent>
  <artifactId>redisson3</artifactId>
  <properties>
    <client.source.directory>redisson</client.source.directory>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.redisson</groupId>
      <artifactId>redisson</artifactId>
      <version>3.52.0</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.20</version>
    </dependency>
  </dependencies>
</project>
