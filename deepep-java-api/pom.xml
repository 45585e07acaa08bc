<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.deepep</groupId>
    <artifactId>deepep-java</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>

  <artifactId>deepep-java-api</artifactId>
  <name>deepep-java API</name>
  <description>The public API, and the dispatch and combine protocol behind it</description>

  <properties>
    <test.jit.flags>--add-modules=jdk.incubator.vector</test.jit.flags>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.deepep</groupId>
      <artifactId>deepep-java-kernels</artifactId>
    </dependency>
    <dependency>
      <groupId>io.deepep</groupId>
      <artifactId>deepep-java-transport</artifactId>
    </dependency>
    <dependency>
      <groupId>org.openucx</groupId>
      <artifactId>jucx</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>io.deepep</groupId>
      <artifactId>deepep-java-testing</artifactId>
    </dependency>
    <dependency>
      <groupId>com.tngtech.archunit</groupId>
      <artifactId>archunit</artifactId>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
    </dependency>
  </dependencies>

  <profiles>
    <!-- Fails on a change to the public API that would break a program written for the release in api-baseline. -->
    <profile>
      <id>lint</id>
      <build>
        <plugins>
          <plugin>
            <groupId>com.github.siom79.japicmp</groupId>
            <artifactId>japicmp-maven-plugin</artifactId>
            <version>0.27.0</version>
            <configuration>
              <oldVersion>
                <file>
                  <path>${project.basedir}/api-baseline/api.jar</path>
                </file>
              </oldVersion>
              <newVersion>
                <file>
                  <path>${project.build.directory}/${project.build.finalName}.jar</path>
                </file>
              </newVersion>
              <parameter>
                <includes>
                  <include>io.deepep</include>
                </includes>
                <includeExclusively>true</includeExclusively>
                <!-- The intended breaks. CHANGELOG.md has the upgrade step for each. -->
                <excludes>
                  <!-- A class of an application's that implements one of these interfaces has to add the method. -->
                  <exclude>io.deepep.Batch#withExperts(io.deepep.ExpertSet)</exclude>
                  <exclude>io.deepep.ExpertGroup#expertSet(int)</exclude>
                  <exclude>io.deepep.ExpertGroup#expertSets()</exclude>
                  <exclude>io.deepep.ExpertGroup#openExperts(io.deepep.ExpertSetConfig)</exclude>
                  <exclude>io.deepep.Lane#sendDispatch(io.deepep.ExpertSet,io.deepep.Tensor,io.deepep.Tensor)</exclude>
                  <exclude>io.deepep.Lane#sendDispatch(io.deepep.ExpertSet,io.deepep.Tensor,io.deepep.Tensor,io.deepep.Tensor)</exclude>
                  <exclude>io.deepep.Combine#quantized(io.deepep.Quantization)</exclude>
                  <exclude>io.deepep.DeviceStream#allocate(io.deepep.DataType,int,int)</exclude>
                  <exclude>io.deepep.DeviceStream#cast(io.deepep.Tensor,io.deepep.Tensor)</exclude>
                  <exclude>io.deepep.DeviceStream#captureId()</exclude>
                  <exclude>io.deepep.DeviceStream#checkBeforeReplay(java.lang.Runnable)</exclude>
                  <exclude>io.deepep.DeviceStream#dequantize(io.deepep.Tensor,io.deepep.Tensor,io.deepep.Tensor)</exclude>
                  <exclude>io.deepep.DeviceStream#quantize(io.deepep.Quantization,io.deepep.Tensor,io.deepep.Tensor,io.deepep.Tensor)</exclude>
                  <exclude>io.deepep.Dispatch#withRowIndex(io.deepep.Tensor)</exclude>
                  <exclude>io.deepep.Dispatch#withScaleBlocks()</exclude>
                  <exclude>io.deepep.ExpertGroup#allocatePitched(io.deepep.DataType,int,int)</exclude>
                  <exclude>io.deepep.ExpertGroup#continues(io.deepep.ExpertGroup)</exclude>
                  <exclude>io.deepep.ExpertGroup#hostBarrier()</exclude>
                  <exclude>io.deepep.ExpertGroup#isRankWaiting()</exclude>
                  <exclude>io.deepep.ExpertGroup#leave()</exclude>
                  <exclude>io.deepep.ExpertGroup#reduceScatter(io.deepep.Tensor,io.deepep.Tensor)</exclude>
                  <exclude>io.deepep.ExpertGroup#refusedCalls()</exclude>
                  <exclude>io.deepep.ExpertGroup#transfer(io.deepep.Transfer)</exclude>
                  <exclude>io.deepep.ExpertGroup#tryAllocate(io.deepep.DataType,int,int)</exclude>
                  <exclude>io.deepep.Gate#rankedByLogit()</exclude>
                  <exclude>io.deepep.GroupStatistics#expertLoadBySet()</exclude>
                  <exclude>io.deepep.GroupStatistics#latencies(io.deepep.GroupStatistics$Call)</exclude>
                  <exclude>io.deepep.GroupStatistics#members()</exclude>
                  <exclude>io.deepep.GroupStatistics#missedCalls()</exclude>
                  <exclude>io.deepep.Lane#droppedSlots()</exclude>
                  <exclude>io.deepep.Lane#rowIndex()</exclude>
                  <exclude>io.deepep.PeerPath#usesGpuDirect()</exclude>
                  <exclude>io.deepep.Route#droppedSlots()</exclude>
                  <exclude>io.deepep.Route#tokenRows()</exclude>
                  <exclude>io.deepep.Tensor#overlaps(io.deepep.Tensor)</exclude>
                  <!-- The default choice of a replica no longer follows from a token's ids. -->
                  <exclude>io.deepep.Placement#defaultKey(int[])</exclude>
                </excludes>
                <overrideCompatibilityChangeParameters>
                  <!-- Callers and implementations keep working when an abstract method gains a default. -->
                  <overrideCompatibilityChangeParameter>
                    <compatibilityChange>METHOD_ABSTRACT_NOW_DEFAULT</compatibilityChange>
                    <binaryCompatible>true</binaryCompatible>
                    <sourceCompatible>true</sourceCompatible>
                  </overrideCompatibilityChangeParameter>
                </overrideCompatibilityChangeParameters>
                <onlyModified>true</onlyModified>
                <breakBuildOnBinaryIncompatibleModifications>true</breakBuildOnBinaryIncompatibleModifications>
                <breakBuildOnSourceIncompatibleModifications>true</breakBuildOnSourceIncompatibleModifications>
              </parameter>
            </configuration>
            <executions>
              <execution>
                <phase>package</phase>
                <goals>
                  <goal>cmp</goal>
                </goals>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
