<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.deepep</groupId>
    <artifactId>deepep-java</artifactId>
    <version>0.1.0-SNAPSHOT</version>
    <relativePath>../..</relativePath>
  </parent>

  <artifactId>deepep-java-jlama-example</artifactId>
  <name>deepep-java Jlama example</name>
  <description>Generates text with Jlama's Mixtral, whose MoE blocks run expert-parallel</description>

  <properties>
    <unpublished>true</unpublished>
    <!-- Jlama needs the Vector API. -->
    <test.jvm.flags>--enable-native-access=ALL-UNNAMED --add-modules=jdk.incubator.vector</test.jvm.flags>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.deepep</groupId>
      <artifactId>deepep-java-layer</artifactId>
    </dependency>
    <dependency>
      <groupId>io.deepep</groupId>
      <artifactId>deepep-java-safetensors</artifactId>
    </dependency>
    <dependency>
      <groupId>com.fasterxml.jackson.core</groupId>
      <artifactId>jackson-databind</artifactId>
    </dependency>
    <dependency>
      <groupId>info.picocli</groupId>
      <artifactId>picocli</artifactId>
    </dependency>
    <dependency>
      <groupId>com.github.tjake</groupId>
      <artifactId>jlama-core</artifactId>
      <version>0.8.4</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-api</artifactId>
      <version>2.0.19</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>io.deepep</groupId>
      <artifactId>deepep-java-cli</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.deepep</groupId>
      <artifactId>deepep-java-testing</artifactId>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <!-- ./deepep runs the example on the command line's jars together with these. -->
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <executions>
          <execution>
            <id>copy-libraries</id>
            <phase>package</phase>
            <goals>
              <goal>copy-dependencies</goal>
            </goals>
            <configuration>
              <includeScope>runtime</includeScope>
              <excludeGroupIds>io.deepep,${relocated.groups}</excludeGroupIds>
              <outputDirectory>${project.build.directory}/lib</outputDirectory>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
